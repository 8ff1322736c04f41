# @package _global_
# Ant System, MAX-MIN and ACS, with and without local search, on random cities.
defaults:
  - override /data: cities
  - override /method: tsp
hydra:
  mode: MULTIRUN
  sweeper:
    params: {seed: range(10), method.max_iter: 500}
study:
  title: Three ant colonies for the travelling salesman
  arms:
    Ant System: [method.variant=ant_system]
    MAX-MIN: [method.variant=max_min, method.local_search=false]
    ACS: [method.variant=acs, method.local_search=false]
    MAX-MIN + search: [method.variant=max_min]
    ACS + search: [method.variant=acs]
  sections: gpuants.report.tour.sections
