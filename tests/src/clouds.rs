//! Mocks of the clouds that serve the model.
