"""The metrics' names as a reader sees them."""

TITLES = {
    "accuracy": "Accuracy",
    "error": "Error",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "kappa": "Kappa",
    "auc": "AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "mean_loss": "Mean loss",
    "coverage": "Coverage",
}
