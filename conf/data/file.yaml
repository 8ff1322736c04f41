# Your own table: CSV, TSV, XLSX, Parquet, ARFF, .npy or a sparse .npz. data.path=... selects it.
loader: gpuants.data.table.read_table
path: ???
columns: null    # the features, as [name,name]; null picks the numbers and the categories
exclude: null    # columns that are no features, as [name,name]
categories: null # false: numbers only; [name,name]: these numbers are categories too
label: null      # a column of true classes to score against
weight: null     # a column of how much each row counts in the cost
demand: null     # a column of what each row counts toward min_size, max_size and balance
places: null     # true: latitude and longitude alone; false: as ordinary numbers; null decides
sheet: null      # a workbook's sheet; null takes the first that has numbers
missing: null    # drop: rows with gaps get no cluster; similar or impute fills them; null drops up to a tenth
na_values: null  # more cell texts that mean "missing", as [-999,unknown]
totals: drop     # drop: rows that add up others get no cluster; keep: every row is data
header: null     # the row of column names, or 0 for none; null finds it
decimal: null    # point or comma; null reads it from the numbers
date_order: null # dmy or mdy; null reads it from the dates
separator: null  # comma, semicolon, tab, pipe or space; null detects it
encoding: null   # such as cp1251; null detects it
n_clusters: auto
scale: null      # auto, standard, minmax, robust, log or none; null is auto, but none for cosine
