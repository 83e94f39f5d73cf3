from collections.abc import Mapping

def find_other_columns[Name](columns: Mapping[Name, object], codes_type: type) -> list[Name]: ...
def collect_lengths[Name](columns: Mapping[Name, object], codes_type: type) -> dict[int, Name]: ...
def read_pandas_blocks[Name](
    manager: object,
    indices: Mapping[Name, int],
    categorical_type: type,
    levels_by_id: Mapping[int, object],
    codes_type: type,
) -> dict[Name, object]: ...
