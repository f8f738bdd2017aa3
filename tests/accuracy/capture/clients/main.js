// Run each job on standard input, and print the error it raises.
const { inspect } = require("node:util");
const ca = (job) => (job.argument === "ca" ? require("node:fs").readFileSync("ca.pem") : undefined);
const login = (job) => ({ host: "127.0.0.1", port: job.port, user: "app", password: "secret", database: "shop" });

const clients = {
  async fetch({ url, timeout }) {
    const response = await fetch(`${url}/v2/shipments`, { method: "POST", body: "{}", signal: AbortSignal.timeout(timeout) });
    await response.json();
  },
  http: (job) => new Promise((resolve, reject) => {
    const read = (response) => response.on("error", reject).on("end", resolve).resume();
    require(job.url.split(":")[0]).request(job.url, { method: "POST", ca: ca(job) }, read).on("error", reject).end("{}");
  }),
  axios: ({ url, timeout }) => require("axios").post(`${url}/v2/shipments`, {}, { timeout }),
  async pg(job) {
    const pool = new (require("pg").Pool)({ ...login(job), max: 1, connectionTimeoutMillis: job.timeout, query_timeout: job.timeout });
    try {
      for (const statement of job.steps) await pool.query(statement);
    } finally { await pool.on("error", () => {}).end(); }
  },
  async mysql2(job) {
    const connection = await require("mysql2/promise").createConnection({ ...login(job), connectTimeout: job.timeout, allowPublicKeyRetrieval: true });
    try {
      for (const sql of job.steps) await connection.query({ sql, timeout: job.timeout });
    } finally { connection.destroy(); }
  },
  async ioredis({ port, timeout, steps }) {
    const options = { commandTimeout: timeout, maxRetriesPerRequest: 0, enableReadyCheck: false };
    const redis = new (require("ioredis"))(port, "127.0.0.1", options).on("error", () => {});
    try {
      for (const command of steps) await redis.call(...command.split(" "));
    } finally { redis.disconnect(); }
  },
  nodemailer: ({ port, timeout }) => require("nodemailer")
    .createTransport({ host: "127.0.0.1", port, name: "app.example", auth: { user: "app", pass: "secret" }, connectionTimeout: timeout * 2, greetingTimeout: timeout })
    .sendMail({ from: "shop@app.example", to: "kim@mail.example", text: "Your receipt" }),
  dns({ port }) {
    const resolver = new (require("node:dns").promises.Resolver)({ timeout: 500, tries: 1 });
    resolver.setServers([`127.0.0.1:${port}`]);
    return resolver.resolve4("billing.example");
  },
  builtins: ({ argument }) => require("node:vm").runInThisContext(`(async function handle(require) { ${argument} })`, "/app/handlers.js")(require),
};

const describe = (error) => ({
  type: error.name === "error" ? error.constructor.name : error.name,
  message: error.message,
  code: typeof error.code === "string" ? error.code : undefined,
  status: error.response?.status,
  cause: error.cause ? describe(error.cause) : undefined,
});

// Inspecting an axios error would print its whole socket.
const trace = (error) => !error.isAxiosError ? inspect(error) : error.stack + (error.cause ? `\nCaused by: ${error.cause.stack}` : "");

(async () => {
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const [client, url, timeout, argument] = line.split("\t");
    const job = { url, port: Number(new URL(url).port), timeout: Number(timeout), argument, steps: argument.split("; ") };
    const caught = await clients[client](job).then(() => ({}), (error) => ({ error: describe(error), text: String(error), trace: trace(error) }));
    console.log(JSON.stringify(caught));
  }
  process.exit();
})();
