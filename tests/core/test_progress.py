from panoworld.progress import progress_bar


def test_a_log_gets_whole_lines_as_the_work_goes(capsys):
    with progress_bar("encode", 2, "clip") as bar:
        first = capsys.readouterr().err
        bar.update(2)
    last = capsys.readouterr().err

    assert [text.count("\n") for text in (first, last)] == [1, 1]
    assert ("0/2" in first, "2/2" in last, "\r" in first + last) == (True, True, False)
