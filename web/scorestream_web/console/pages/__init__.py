"""The pages and their forms. They hold no rule: whatever the registry refuses is shown."""
