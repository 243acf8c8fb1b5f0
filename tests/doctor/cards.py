import json


def rocm_smi(count=8, device="0x74a1", busy=0, watts=140, mhz=2100):
    card = {
        "Device ID": device,
        "Card Series": "AMD Radeon Graphics",
        "GPU use (%)": str(busy),
        "Max Graphics Package Power (W)": "750.0",
        "Current Socket Graphics Package Power (W)": str(watts),
        "sclk clock speed:": f"({mhz}Mhz)",
        "Temperature (Sensor junction) (C)": "71.0",
        "VRAM Total Memory (B)": "2000",
        "VRAM Total Used Memory (B)": "20",
    }
    return json.dumps({f"card{n}": card for n in range(count)})
