"""Finding copies of one photograph, and the wider groups that must stay in one split."""

from gunset.curation.duplicates.search import Duplicates, find_duplicates

__all__ = ["Duplicates", "find_duplicates"]
