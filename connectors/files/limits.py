"""Sizes past which input is refused, and the sizes of the pieces that it is read in."""

LINE_BYTES = 4 << 20
COLUMNS = 20_000
JSON_DEPTH = 16
DOCUMENT_BYTES = 256 << 20  # of JSON that is not an object a line
WORKBOOK_BYTES = 2 << 30  # unpacked
SHOWN_BYTES = 8 << 20  # the encoding is told by the first of these
HEADER_LINES = 1_000  # the header is among the first of these
RECORDS = 1_000_000  # rows of a tags or periods file

BLOCK_BYTES = 8 << 20
TABLE_ROWS = 250_000
TABLE_CELLS = 4_000_000
