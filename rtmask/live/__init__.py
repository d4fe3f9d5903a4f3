"""Sound devices, their callback and what guards it."""
