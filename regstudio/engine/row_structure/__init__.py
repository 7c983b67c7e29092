"""Detection of dependent rows, from the table and its target alone: series and repeated subjects."""
