"""Files on a disk or in a bucket: atomic writes, locks, scratch folders and receipts."""
