"""Each input is counted once, however it is reached and however often."""

import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fastbn as fb
from fastbn.data.sources.files import digests
from fastbn.model.inputs import DIGEST_WIDTH, Inputs


def write_labels(path, labels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{label}\n" for label in "a" + labels))
    return path


def get_counts(value):
    network = value if isinstance(value, fb.Network) else fb.estimate(value)
    return dict(zip(network["a"].states, network["a"].counts.tolist(), strict=True))


def save_and_load(value):
    fb.save(value, "reloaded.fbn", force=True)
    return fb.load("reloaded.fbn")


def test_retry_leaves_the_saved_bytes_unchanged():
    network = fb.fit("[a]", write_labels("1.csv", "xy"))
    updated = network.update(write_labels("2.csv", "xz"), decay=0.5)
    assert (updated.report.inputs_counted, updated.report.new_states) == (("2.csv",), {"a": ["z"]})
    fb.save(updated, "model.fbn")
    expected = Path("model.fbn").read_bytes()
    retried = fb.load("model.fbn").update("2.csv", decay=0.5)
    fb.save(retried, "model.fbn")
    assert Path("model.fbn").read_bytes() == expected
    assert get_counts(retried) == {"x": 1.5, "y": 0.5, "z": 1}
    assert (retried.report.inputs_counted, retried.report.inputs_skipped) == ((), ("2.csv",))
    assert "already counted (1): '2.csv'" in repr(retried.report)


@pytest.mark.parametrize(
    "build_data",
    [
        lambda: "days",
        lambda: "days/*.csv",
        lambda: Path("days").glob("*.csv"),
        lambda: fb.Csv(["days/2.csv", fb.Csv("days/1.csv")]),
        lambda: ds.dataset("days", format="csv").files,
    ],
)
def test_partly_new_file_set(build_data):
    network = save_and_load(fb.fit("[a]", write_labels("days/1.csv", "xy")))
    write_labels("days/2.csv", "yy")
    updated = network.update(build_data(), decay=0.5)
    assert get_counts(updated) == {"x": 0.5, "y": 2.5}
    assert [Path(path).name for path in updated.report.inputs_skipped] == ["1.csv"]
    assert get_counts(updated.update(build_data(), decay=0.5)) == get_counts(updated)


def test_other_paths_to_a_counted_file(monkeypatch):
    network = save_and_load(fb.fit("[a]", write_labels("events/day=1/part.csv", "xy")))
    Path("latest").symlink_to("events/day=1")
    Path("events/day=latest").symlink_to("day=1")
    Path("link.csv").symlink_to("events/day=1/part.csv")
    os.link("events/day=1/part.csv", "events/day=1/hard.csv")
    for path in ("latest", "events/day=latest", "link.csv", Path("events").absolute()):
        assert network.update(path).statistics.rows == 2
    Path("events").rename("archive")
    monkeypatch.chdir("archive/day=1")
    assert network.update("../day=1/part.csv").statistics.rows == 2


def test_identical_content_on_other_days_is_counted():
    network = fb.fit("[a]", write_labels("day=1/part.csv", "xy"))
    network = network.update(write_labels("copy.csv", "xy"))
    write_labels("blob.csv", "xy")
    for day in (2, 3):
        Path(f"day={day}").mkdir()
        Path(f"day={day}/part.csv").symlink_to("../blob.csv")
        network = network.update(f"day={day}")
    assert get_counts(network) == {"x": 4, "y": 4}


def test_rewritten_file_is_new_only_if_its_content_is():
    network = fb.fit("[a]", write_labels("today.csv", "xy"))
    Path("today.csv").unlink()
    assert network.update(write_labels("today.csv", "xy")).statistics.rows == 2
    assert get_counts(network.update(write_labels("today.csv", "yy"))) == {"x": 1, "y": 3}


@pytest.mark.parametrize("name", ["large.csv", "large.parquet"])
def test_one_changed_value_in_a_large_file_is_new_content(name):
    def write_values(values):
        if name.endswith(".csv"):
            Path(name).write_text("a\n" + "\n".join(map(str, values.tolist())))
        else:
            pq.write_table(pa.table({"a": values}), name, compression="none", use_dictionary=False)
        os.utime(name, ns=(0, 0))
        return name

    values = np.arange(200_000) % 2
    network = fb.fit("[a]", write_values(values))
    assert network.update(write_values(values)).statistics.rows == len(values)
    values[60_001] = 0
    assert network.update(write_values(values)).statistics.rows == 2 * len(values)


def write_binary_file(name, changed_value, modified_ns):
    """Write a file whose size and sample do not depend on `changed_value`."""
    values = np.arange(200_000) % 2
    values[60_001] = changed_value
    table = pa.table({"a": values})
    if name.endswith(".parquet"):
        pq.write_table(table, name, compression="none", use_dictionary=False)
    else:
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table)
    os.utime(name, ns=(modified_ns, modified_ns))
    return name


@pytest.mark.parametrize("name", ["large.parquet", "large.arrow"])
def test_sampled_digest_with_another_modification_time_is_rejected(name, monkeypatch):
    monkeypatch.setattr(digests, "MAX_FULL_BINARY_BYTES", 0)
    network = save_and_load(fb.fit("[a]", write_binary_file(name, 1, 0)))
    assert network.update(name).report.inputs_skipped == (name,)
    assert (network.statistics + fb.summarize("[a]", name)).rows == 200_000
    write_binary_file(name, 0, 10**9)
    with pytest.raises(fb.DataError, match=f"whether {name} is already counted.*batch_id="):
        network.update(name)
    with pytest.raises(fb.DataError, match="batch_id="):
        network.statistics + fb.summarize("[a]", name)
    assert network.update(name, batch_id="edited").statistics.rows == 400_000


@pytest.mark.parametrize("name", ["large.parquet", "large.arrow"])
def test_update_hashes_every_used_byte(name, monkeypatch):
    monkeypatch.setattr(digests, "MAX_FULL_BINARY_BYTES", 0)
    network = save_and_load(fb.fit("[a]", {"a": [0]}).update(write_binary_file(name, 1, 0)))
    assert network.update(write_binary_file(name, 1, 10**9)).statistics.rows == 200_001
    assert network.update(write_binary_file(name, 0, 0)).statistics.rows == 400_001


def test_edited_remote_file_is_never_skipped():
    memory = pytest.importorskip("fsspec.implementations.memory").MemoryFileSystem()

    def upload_file(changed_value):
        write_binary_file("large.parquet", changed_value, 0)
        memory.pipe("/digests/large.parquet", Path("large.parquet").read_bytes())
        return ds.dataset("/digests/large.parquet", filesystem=memory)

    dataset = upload_file(1)
    try:
        network = fb.fit("[a]", {"a": [0]}).update(dataset)
        assert network.update(dataset).statistics.rows == 200_001
        assert network.update(upload_file(0)).statistics.rows == 400_001
    finally:
        memory.rm("/digests", recursive=True)


@pytest.mark.parametrize("row_count", [2, digests.SMALL_FILE_BYTES])
def test_appended_file_is_rejected(row_count):
    network = save_and_load(fb.fit("[a]", write_labels("log.csv", "x" * row_count)))
    write_labels("log.csv", "x" * row_count + "y")
    with pytest.raises(fb.DataError, match=r"log\.csv .* appended to"):
        network.update("log.csv")
    assert network.update("log.csv", batch_id="all new").statistics.rows == 2 * row_count + 1


def test_appended_gzip_member_is_rejected():
    Path("log.csv.gz").write_bytes(gzip.compress(b"a\nx\n", mtime=0))
    network = fb.fit("[a]", "log.csv.gz")
    with open("log.csv.gz", "ab") as file:
        file.write(gzip.compress(b"y\n"))
    with pytest.raises(fb.DataError, match="appended to"):
        network.update("log.csv.gz")


def test_file_that_had_only_a_header_may_grow():
    network = fb.fit("[a]", {"a": ["x"]}).update(write_labels("today.csv", ""))
    assert get_counts(network.update(write_labels("today.csv", "y"))) == {"x": 1, "y": 1}


def test_change_between_digest_and_read_is_rejected(monkeypatch):
    compute_content = digests.compute_content

    def digest_then_rewrite(file, *arguments):
        content = compute_content(file, *arguments)
        write_labels(file.path, "yyy")
        return content

    monkeypatch.setattr(digests, "compute_content", digest_then_rewrite)
    with pytest.raises(fb.DataError, match="changed while"):
        fb.fit("[a]", write_labels("1.csv", "xy"))


def test_batch_id_identifies_any_data():
    rows = {"a": ["x", "y"]}
    network = save_and_load(fb.fit("[a]", rows, batch_id="monday"))
    assert network.update(rows).update(rows).statistics.rows == 6
    retried = network.update(rows, batch_id="monday", decay=0.5)
    assert get_counts(retried) == {"x": 1, "y": 1}
    assert retried.report.inputs_skipped == ("batch monday",)
    summary = fb.summarize("[a]", rows)
    assert network.update(summary, batch_id=2).update(summary, batch_id=2).statistics.rows == 4
    write_labels("today.csv", "x")
    assert (
        network.update("today.csv", batch_id=2).update("today.csv", batch_id=3)["a"].counts[0] == 3
    )
    with pytest.raises(ValueError, match="batch_id must not be empty"):
        network.update(rows, batch_id="")


def test_row_groups_of_one_file_are_separate_inputs():
    pq.write_table(pa.table({"a": ["x", "y"]}), "rows.parquet", row_group_size=1)
    full_dataset = ds.dataset("rows.parquet")
    first, second = (
        ds.FileSystemDataset(
            [fragment], full_dataset.schema, full_dataset.format, full_dataset.filesystem
        )
        for fragment in next(full_dataset.get_fragments()).split_by_row_group()
    )
    assert get_counts(fb.fit("[a]", first).update(second).update(first)) == {"x": 1, "y": 1}
    assert fb.fit("[a]", full_dataset).update("rows.parquet").statistics.rows == 2


def test_delta_table_may_grow_but_not_rewrite_counted_files():
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake("table", pa.table({"a": ["x", "y"]}))
    network = save_and_load(fb.fit("[a]", "table"))
    deltalake.write_deltalake("table", pa.table({"a": ["x", "y"]}), mode="append")
    network = network.update("table").update("table")
    assert get_counts(network) == {"x": 2, "y": 2}
    deltalake.DeltaTable("table").optimize.compact()
    with pytest.raises(fb.DataError, match="rewritten or removed 2 of the files"):
        network.update("table")


def test_sums_skip_a_contained_summand_and_reject_other_overlaps():
    one, two, three = (fb.summarize("[a]", write_labels(f"{x}.csv", x)) for x in "xyz")
    both = save_and_load(one + two)
    for total in (both + one, two + both, both + both, pickle.loads(pickle.dumps(both)) + two):
        assert get_counts(total) == {"x": 1, "y": 1}
    mixed = two + fb.summarize("[a]", {"a": ["x"]})
    for left, right in [(both, save_and_load(two + three)), (0.5 * both, two), (both, mixed)]:
        with pytest.raises(fb.DataError, match=r"share 1 of their inputs \('y\.csv'\)"):
            left + right
    with pytest.raises(fb.DataError, match="share 1"):
        save_and_load(0.5 * one) + one
    decayed = fb.estimate(one).update(two, decay=0.5)
    assert get_counts(decayed.update(two, decay=0.5)) == {"x": 0.5, "y": 1}


def test_one_batch_id_for_different_rows_is_rejected_in_a_sum():
    left, right = (fb.summarize("[a]", {"a": [0] * size}, batch_id="day") for size in (1, 2))
    with pytest.raises(fb.DataError, match="'batch day'"):
        left + right


def test_digest_of_a_wide_parquet_file_reads_only_the_used_columns(monkeypatch):
    values = np.random.default_rng(0).normal(size=(40, 20_000))
    pq.write_table(pa.table({f"x{i}": column for i, column in enumerate(values)}), "wide.parquet")
    sizes, read_range = [], digests._read_range

    def record_size(local_file, byte_count, offset):
        sizes.append(byte_count)
        return read_range(local_file, byte_count, offset)

    monkeypatch.setattr(digests, "_read_range", record_size)
    network = fb.fit(fb.Structure("[x0]", continuous=True), "wide.parquet")
    assert 0 < sum(sizes) < Path("wide.parquet").stat().st_size / 20
    other_columns = fb.Structure("[x1]", continuous=True)
    aligned = network.update({"x1": [1.0, 2.0]}, align=other_columns)
    assert aligned.update("wide.parquet").report.inputs_skipped == ("wide.parquet",)


def test_digests_of_many_files_are_compact():
    random = np.random.default_rng(0).integers(2**64, size=(100_000, DIGEST_WIDTH), dtype=np.uint64)
    names = {int(path): f"events/part-{path}.parquet" for path in random[:, 0]}
    summary = fb.summarize("[a]", {"a": [0]})
    many = fb.Statistics(summary.structure, summary.tables, inputs=Inputs(random, names, False))
    assert save_and_load(many).inputs.contains(many.inputs)
    assert Path("reloaded.fbn").stat().st_size < (8 * DIGEST_WIDTH + 2) * len(random)


@pytest.mark.parametrize("method", [None, fb.EM()])
def test_saved_file_has_no_label_of_a_zero_weight_row(method):
    for key, weight in [("secret", 0), ("public", 1)]:
        Path(f"b={key}").mkdir()
        table = pa.table({"a": [f"{key}-x", f"{key}-y"], "w": [weight, weight]})
        pq.write_table(table, f"b={key}/part.parquet")
    network = fb.fit("[b][a|b]", "b=*", weights="w", method=method)
    assert save_and_load(network)["a"].table.tolist() == [[0.5, 0.5]]
    assert b"secret" not in Path("reloaded.fbn").read_bytes()


def test_saved_sequences_have_no_label_of_a_filtered_row():
    table = pa.table({"a": pa.array(["secret", "x", "y", "x"]).dictionary_encode()}).slice(1)
    network = fb.fit({"a": [fb.Lag("a")]}, table)
    assert save_and_load(network)["a"].counts.tolist() == [[0, 1], [1, 0]]
    assert b"secret" not in Path("reloaded.fbn").read_bytes()


def test_save_rejects_a_file_that_another_writer_replaced():
    fb.save(fb.fit("[a]", {"a": ["x", "y"]}), "model.fbn")
    first, second = fb.load("model.fbn"), fb.load("model.fbn")
    for _ in range(2):
        first = first.update({"a": ["x"]})
        fb.save(first, "model.fbn")
    rows = {"a": ["y"]}
    for stale in (second.update(rows), 0.5 * second.statistics + fb.summarize("[a]", rows)):
        with pytest.raises(fb.DataError, match="force=True"):
            fb.save(stale, Path("model.fbn").absolute())
    assert get_counts(fb.load("model.fbn")) == {"x": 3, "y": 1}
    fb.save(second.update(rows), "model.fbn", force=True)
    assert get_counts(fb.load("model.fbn")) == {"x": 1, "y": 2}
    assert os.listdir() == ["model.fbn"]


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.csv", None), ("a.csv", "latin-1"), ("a.parquet", None)]
)
def test_digest_from_the_reader_equals_that_of_a_separate_read(name, encoding, monkeypatch):
    from fastbn.data.sources.files.csv import reader

    monkeypatch.setattr(reader, "CHUNK_BYTES", 2**16)
    labels = np.random.default_rng(0).choice([*"xyz"], 150_000)
    if name == "a.csv":
        Path(name).write_text("\n".join(["\ufeffa" if encoding is None else "a", *labels]))
    else:
        pq.write_table(pa.table({"a": labels}), name, use_dictionary=False, compression="none")
    assert digests.SMALL_FILE_BYTES < Path(name).stat().st_size < digests.MAX_WHOLE_PARQUET_BYTES
    with monkeypatch.context() as patch:
        if encoding is None:
            patch.delattr(digests, "compute_content")
        network = fb.fit("[a]", fb.Csv(name, encoding=encoding) if encoding else name)
    os.utime(name, ns=(1, 1))  # Only the full digest can now identify the content.
    assert network.update(name).report.inputs_skipped == (name,)
