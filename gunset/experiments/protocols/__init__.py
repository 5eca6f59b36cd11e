"""Protocols: experiments as data. The five papers' own lie here, as YAML."""
