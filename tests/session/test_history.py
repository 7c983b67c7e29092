from hypothesis import given
from hypothesis import strategies as st

from regstudio.project.state import Project
from regstudio.session.history import MAX_UNDO_STEPS, History


@given(st.lists(st.sampled_from(["edit", "undo", "redo"]), max_size=40))
def test_it_behaves_as_a_list_with_a_cursor(actions):
    timeline, index = [Project()], 0
    history = History(timeline[0])
    for action in actions:
        if action == "edit":
            timeline[index + 1 :] = [Project()]
            history.record_edit("Edit", timeline[-1])
        else:
            getattr(history, action)()
        index = min(max(index + (-1 if action == "undo" else 1), 0), len(timeline) - 1)
        assert history.project is timeline[index]


def test_edits_with_one_merge_key_are_one_step():
    first = Project()
    history = History(first)
    for _ in range(3):
        history.record_edit("Drag", Project(), "drag")
    history.undo()
    assert history.project is first and history.undo_label is None and history.redo_label == "Drag"


def test_oldest_steps_are_discarded():
    history = History(Project())
    for _ in range(MAX_UNDO_STEPS + 20):
        history.record_edit("Edit", Project())
    step_count = 0
    while history.undo_label:
        history.undo()
        step_count += 1
    assert step_count == MAX_UNDO_STEPS
