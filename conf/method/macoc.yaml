# The medoid form of ACOC, for any metric (Menéndez, Otero and Camacho).
estimator: gpuants.MACOC
