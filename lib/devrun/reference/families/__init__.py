"""The entries, by family. Importing a module registers its ops."""
