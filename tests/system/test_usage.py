"""What kcachectl says when it is used wrongly, or asked for help."""


def test_no_command_prints_the_overview_as_an_error(kcachectl):
    assert "Usage: kcachectl" in kcachectl(status=2).stderr


def test_an_unknown_command_is_named_in_json_too(kcachectl):
    outcome = kcachectl.json("complie", status=2)
    assert outcome.error == "invalid"
    assert "complie" in outcome.advice


def test_a_compilers_option_in_the_wrong_place_is_shown_the_right_one(kcachectl):
    assert "go after --" in kcachectl("compile", "kernel.cu", "-DN=1", status=2).stderr
