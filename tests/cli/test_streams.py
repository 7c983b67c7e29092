import io

from regstudio.cli.streams import GuardedStream


def test_closed_stream_is_not_a_terminal():
    stream = io.StringIO()
    guarded = GuardedStream(stream)
    stream.close()
    assert guarded.isatty() is False
