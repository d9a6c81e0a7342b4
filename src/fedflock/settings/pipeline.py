"""The settings of the FP-SFOA pipeline."""

from fedflock.records import Record


class PipelineSettings(Record):
    pass
