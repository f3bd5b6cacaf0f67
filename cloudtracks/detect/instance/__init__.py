"""Instance segmentation with mmdet: SOLOv2 and Mask R-CNN. Importing its modules needs the mmdet extra."""
