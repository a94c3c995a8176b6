"""What the report, the console and the pictures of effects share: templates, axes and wording."""
