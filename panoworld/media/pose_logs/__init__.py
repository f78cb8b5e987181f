"""Pose logs in the formats that drones, simulators and SLAM systems write, converted once to our conventions."""

from panoworld.media.log_settings import LogSettings
from panoworld.media.pose_logs.log import PoseLog
from panoworld.media.pose_logs.reader import LOG_SUFFIXES, parse_pose_log, read_pose_log

__all__ = ["LOG_SUFFIXES", "LogSettings", "PoseLog", "parse_pose_log", "read_pose_log"]
