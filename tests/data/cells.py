from regstudio.data.conversion import format_cell


def get_cells(column):
    """Return a column as Python values: float if numeric, otherwise str, and None if missing."""
    texts = [format_cell(column, row) for row in range(len(column.values))]
    return [(float(text) if column.kind == "numeric" else text) if text else None for text in texts]


def get_contents(dataset):
    return {column.name: get_cells(column) for column in dataset.columns}


def has_note(dataset, *words):
    return any(all(word in str(note) for word in words) for note in dataset.notes)
