"""What users ask of the method: inspect, survey, fit, retrain, evaluate, monitor, maintain."""
