"""rtmask devices"""


def command() -> None:
    """List the sound devices."""
    from rtmask.live.devices import default_index, list_devices

    for kind in ("input", "output"):
        devices = list_devices(kind)
        print(
            f"{kind.capitalize()}s, for --{kind} (* is the default):"
            if devices
            else f"No {kind} devices found."
        )
        width = max((len(device.name) for device in devices), default=0)
        for device in devices:
            mark = "*" if device.index == default_index(kind) else " "
            details = f"{device.host}, {device.default_rate} Hz, up to {device.max_channels} ch"
            print(f" {mark}{device.index:3}  {device.name:{width}}  {details}")
