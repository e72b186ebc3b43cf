"""Tables, the chart and hardware counters for the JSON file that run.py writes."""
