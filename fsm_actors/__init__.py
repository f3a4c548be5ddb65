"""Statecharts as async actors."""
