"""Observations: conversion from users' containers, validation, support, time and grouping."""
