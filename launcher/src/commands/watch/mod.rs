//! `yolo watch`.
