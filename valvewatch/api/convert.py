"""Any export to one Parquet file of time, tag and value."""

from connectors.files import ReadOptions as ReadOptions
