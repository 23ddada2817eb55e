"""What a parameter is: its name, unit, nominal value and range. Nothing here knows a simulator."""
