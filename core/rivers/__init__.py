"""Rivers that run downhill."""
