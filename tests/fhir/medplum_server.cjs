// Medplum's FHIR router and in-memory store behind HTTP on loopback. It prints its port.
const { indexSearchParameterBundle, indexStructureDefinitionBundle, getStatus } = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository } = require("@medplum/fhir-router");

for (const name of ["types", "resources"]) indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, store] = [new FhirRouter(), new MemoryRepository()];

const server = require("node:http").createServer(async (request, response) => {
  const sent = Buffer.concat(await request.toArray()).toString();
  const asked = { method: request.method, url: request.url.slice(1), pathname: "", body: sent && JSON.parse(sent), params: {}, query: {} };
  const [outcome, found] = await router.handleRequest(asked, store);
  response.writeHead(getStatus(outcome)).end(JSON.stringify(found ?? outcome));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
