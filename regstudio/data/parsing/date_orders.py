"""The field orders of a date and their descriptions. `--help` imports this, so it has no dependencies."""

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
