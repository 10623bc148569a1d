from gpuready.probe.machine import Machine


def test_a_file_is_read_with_any_line_ends_and_any_bytes(tmp_path):
    (tmp_path / "file").write_bytes(b" caf\xc3\xa9\r\nb\rc\xff\n")
    assert Machine(str(tmp_path)).read("/file") == "caf\u00e9\nb\nc\ufffd"
