"""Networks and rows of many shapes, made afresh from a seed, which nothing was tuned on."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import fastbn as fb


class Shape(NamedTuple):
    discrete: int
    states: tuple = (2, 3, 4, 5)
    continuous: int = 0
    most_parents: int = 3
    skewed_and_sorted: bool = False
    label: str = "s{}"


SHAPES = {
    "2 nodes": Shape(2, (2,)),
    "8 nodes": Shape(8),
    "20 nodes": Shape(20),
    "5,000 nodes": Shape(5000, (2, 3)),
    "skewed, sorted": Shape(20, (3, 10, 30), most_parents=2, skewed_and_sorted=True),
    "long labels": Shape(8, label="a rather long label, such as a product's name, number {}"),
    "1,000 states": Shape(6, (4, 1000), most_parents=1),
    "100,000 states": Shape(2, (100_000, 5), most_parents=1),
    "Gaussian": Shape(0, continuous=12),
    "mixed": Shape(5, continuous=5),
}


@lru_cache(maxsize=3)
def generate_columns(name, rows, seed=2027):
    """A structure with declared states, and a column of codes or values for each node."""
    return generate_shape(SHAPES[name], rows, seed)


def generate_shape(shape, rows, seed=2027):
    generator = np.random.default_rng(seed)
    graph, states, columns = {}, {}, {}
    for number in range(shape.discrete + shape.continuous):
        node, count = f"n{number}", min(generator.integers(1, shape.most_parents + 1), number)
        graph[node] = [f"n{x}" for x in generator.choice(number, count, replace=False)]
        pull = sum((columns[parent] for parent in graph[node]), np.zeros(rows, np.int32))
        if number >= shape.discrete:
            columns[node] = pull / 2 + generator.normal(size=rows)
            continue
        size = shape.states[number % len(shape.states)]
        states[node] = [shape.label.format(code) for code in range(size)]
        noise = generator.random(rows, np.float32) ** (8 if shape.skewed_and_sorted else 1)
        codes = (pull + (noise * size * 0.999).astype(np.int32)) % size
        codes = np.sort(codes) if shape.skewed_and_sorted and number % 2 == 0 else codes
        columns[node] = codes.astype(np.int8 if size < 128 else np.int32)
    return fb.Structure(graph, states=states, continuous=[*graph][shape.discrete :]), columns
