"""The PMML model elements: scorecards, regressions, trees and segmentations."""
