"""What a message carries, in real Helix."""

from helix import start_helix  # noqa: F401
from messages import HelixUser, play, prepare


def test_the_model_gets_what_the_screen_shows(home, model, start):
    prepare(home)
    play(home, model, HelixUser(start("a.py", mode="yolo", height=120)))


def test_a_file_that_a_command_only_touched_can_be_saved(home, model, start):
    prepare(home)
    helix = start("a.py", mode="yolo")
    helix.ask("Go")
    model.next().call("Bash", command="sleep 0.1; sed -i s/absent/x/ a.py")
    model.next().call("Edit", file_path="a.py", old_string="= 1", new_string="= 11")
    model.next().call("Bash", command="cat a.py")
    helix.see_request("Save a.py")
    helix.key("y")
    assert "one = 11" in model.next().result
