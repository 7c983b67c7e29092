import pytest

from regstudio.data.readers import ReadOptions, read_file


@pytest.fixture
def read_table(tmp_path):
    """Return a function that reads a file's text or bytes with the given reader options."""

    def write_and_read(content, name="table.csv", reference_columns=(), **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path, ReadOptions(**options), reference_columns=reference_columns)

    return write_and_read
