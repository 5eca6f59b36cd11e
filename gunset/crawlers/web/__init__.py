"""Scrapy spiders, which run in a child process."""
