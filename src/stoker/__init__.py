"""Stoker. Its public interface is the command line and the HTTP routes; every module here is private."""
