"""A source defined outside the package, for a type that fastbn cannot otherwise read."""

from dataclasses import dataclass
from functools import partial

from fastbn.data.batch import Block, Partition
from fastbn.data.sources.protocol import Source
from fastbn.data.sources.registry import register_source


@dataclass
class PagedTable:
    pages: list[dict[str, list]]


class PagedSource(Source):
    is_repeatable = True

    def __init__(self, table):
        self.pages = table.pages

    def get_row_count(self):
        return sum(map(get_page_length, self.pages))

    def iter_partitions(self, schema):
        return [Partition(partial(read_page, page)) for page in self.pages]


def get_page_length(page):
    return len(next(iter(page.values())))


def read_page(page):
    yield Block(get_page_length(page), page)


register_source(PagedTable, PagedSource)
