"""Reads the Prometheus text format."""

import re


class Metrics:
    def __init__(self, text):
        self.text = text
        self._samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def values(self, name, **labels):
        return [
            value
            for sample, its_labels, value in self._samples
            if sample == name and labels.items() <= its_labels.items()
        ]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))
