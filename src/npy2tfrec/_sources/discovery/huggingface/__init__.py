"""The folders of Hugging Face: saved and cached datasets, and repositories of its Hub."""
