"""R's bnlearn reads what fastbn writes, and the reverse. ci/bnlearn installs it."""

import os
import subprocess

import pytest

import fastbn as fb
from tests.formats.networks import (
    PARENTS,
    STATES,
    assert_same,
    build_random_network,
    build_unequal_network,
    save_network,
)

PROGRAM = r"""
library(bnlearn)
options(warn = 2, digits = 17)
for (format in c("bif", "net")) {
  fitted = get(paste0("read.", format))(paste0("network.", format))
  for (node in fitted) {
    cells = as.data.frame(node$prob, stringsAsFactors = FALSE)
    cells$Freq = sprintf("%.17g", cells$Freq)
    parents = paste(node$parents, collapse = " ")
    lines = do.call(paste, c(list(node$node, parents), cells, sep = "\t"))
    cat(lines, file = paste0(format, ".tsv"), sep = "\n", append = TRUE)
  }
  get(paste0("write.", format))(paste0("from_r.", format), fitted)
}
write.table(arcs(model2network(readLines("network.modelstring"))), "arcs.txt",
            quote = FALSE, row.names = FALSE, col.names = FALSE)
"""
SPECIAL_LABELS = STATES | {
    "a": ["<5", ">=5"],
    "b": ["Asy/Patch", "12+", "0-3_days"],
    "e": ["1.5", "-2"],
}


@pytest.mark.parametrize(
    "network", [build_unequal_network(), build_random_network(PARENTS, SPECIAL_LABELS)]
)
def test_files_round_trip(tmp_path, network):
    rscript = os.environ.get("FASTBN_RSCRIPT")
    if not rscript:
        pytest.skip("FASTBN_RSCRIPT does not name an Rscript with bnlearn; ci/bnlearn installs one")
    for extension in ("bif", "net", "modelstring"):
        save_network(tmp_path, extension, network)
    (tmp_path / "read.R").write_text(PROGRAM)
    subprocess.run([rscript, "read.R"], cwd=tmp_path, check=True)

    for extension in ("bif", "net"):
        lines = (tmp_path / f"{extension}.tsv").read_text().splitlines()
        assert len({*lines}) == sum(network[node].table.size for node in network)
        for node, parents, state, *labels, value in (line.split("\t") for line in lines):
            given = dict(zip(parents.split(), labels, strict=True))
            expected = network[node].probability(state, given)
            assert float(value) == pytest.approx(expected, rel=1e-12, abs=0)
        assert_same(fb.load(tmp_path / f"from_r.{extension}"), network, 1e-6)
    arcs = {tuple(line.split()) for line in (tmp_path / "arcs.txt").read_text().splitlines()}
    assert arcs == {(x, node) for node in network for x in network[node].parents}
