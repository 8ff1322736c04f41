# A travelling salesman's tour: MAX-MIN Ant System, ACS or Ant System.
estimator: gpuants.AntTSP
outputs: gpuants.report.tour.write_outputs
task: tour
