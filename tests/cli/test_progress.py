import io
import threading

from regstudio.cli.progress import show_progress


class FakeTerminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self._written = threading.Condition()

    def isatty(self):
        return True

    def flush(self):
        with self._written:
            self._written.notify_all()

    def wait_for_text(self, text):
        with self._written:
            return self._written.wait_for(lambda: text in self.getvalue(), 30)


def test_progress_line_is_drawn_updated_and_cleared(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := FakeTerminal())
    with show_progress("Saving \x1b[2Jwork") as progress:
        assert terminal.wait_for_text("Saving  [2Jwork")
        progress(0.5, "Halfway")
        assert terminal.wait_for_text("%  Halfway")
    *_, last, after = terminal.getvalue().split("\r")
    assert last.isspace() and not after


def test_a_pipe_gets_no_progress(capsys):
    with show_progress("Saving") as progress:
        assert progress is None
    assert capsys.readouterr().err == ""
