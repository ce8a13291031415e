"""`make FOLDER JARS FILES ROWS` writes a table of small files with deletes. `compact FOLDER JARS` prints how many
seconds rewrite_data_files takes in a session that has already started and read the table."""

import os
import sys
import time

from pyspark.sql import SparkSession

action, folder, jars, *sizes = sys.argv[1:]
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings: dict[str, bool | float | int | str | None] = {
    "spark.driver.extraClassPath": f"{jars}/*",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.local": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.local.type": "jdbc",
    "spark.sql.catalog.local.uri": f"jdbc:sqlite:{folder}/catalog.db",
    "spark.sql.catalog.local.warehouse": f"file://{folder}/warehouse",
    "spark.sql.catalog.local.jdbc.schema-version": "V1",
}
with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
    if action == "make":
        files, rows = map(int, sizes)
        spark.sql("CREATE NAMESPACE local.sales")
        spark.sql(f"""
            CREATE TABLE local.sales.orders USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS
            SELECT id, pmod(xxhash64(id), 50000) AS customer, timestamp_seconds(1700000000 + id) AS placed,
                   element_at(array('open', 'paid', 'sent'), int(pmod(xxhash64(id, 1), 3)) + 1) AS status,
                   pmod(xxhash64(id, 2), 100000) / 100 AS total, md5(string(id)) AS reference
            FROM range(0, {files * rows}, 1, {files})""")
        spark.sql("DELETE FROM local.sales.orders WHERE id % 20 = 0")
    else:
        spark.sql("SELECT * FROM local.sales.orders LIMIT 1").collect()
        start = time.perf_counter()
        spark.sql("CALL local.system.rewrite_data_files('sales.orders')").collect()
        print(time.perf_counter() - start)
