// Serves a GeoJSON file by ArcGIS's protocol. Arguments: the port and the file.
const fs = require("fs");
const Koop = require("@koopjs/koop-core");

const [port, file] = process.argv.slice(2);

class Model {
  async getData() {
    return { ...JSON.parse(fs.readFileSync(file)), ttl: 0, metadata: { name: "Parcels", idField: "code", maxRecordCount: 70 } };
  }
}

const koop = new Koop({ logLevel: "error" });
koop.register({ type: "provider", name: "city", version: "1", disableIdParam: true, Model });
koop.server.listen(Number(port), "127.0.0.1");
