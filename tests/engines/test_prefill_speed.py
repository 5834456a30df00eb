from copilot_proxy.engines.speed import PrefillSpeed


def estimates(*timings):
    speed, found = PrefillSpeed(fewest_tokens=32), []
    for timing in timings:
        speed.note(*timing)
        found.append(speed.tokens_per_second)
    return found


def test_short_and_instant_timings_are_ignored():
    assert estimates((31, 1), (100, 0), (32, 1)) == [None, None, 32]


def test_noise_and_one_stall_leave_the_estimate_still():
    assert estimates((100, 1), (100, 0.8), (100, 1.2), (100, 30)) == [100] * 4


def test_a_lasting_change_is_followed():
    assert estimates(*[(100, 1)] * 5, *[(100, 4)] * 3)[-2:] == [100, 25]
