// Run each job on standard input, and print the error it raises.
package app;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.net.*;
import java.net.http.*;
import java.sql.*;
import java.time.Duration;
import java.util.*;

public class Main {
  static final ObjectMapper JSON = new ObjectMapper();

  public record Order(int quantity, String sku) {}

  static void call(String client, URI url, int timeout, String argument) throws Exception {
    var limit = Duration.ofMillis(timeout);
    switch (client) {
      case "httpclient" -> HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build().send(
          HttpRequest.newBuilder(url).timeout(limit).POST(HttpRequest.BodyPublishers.ofString("{}")).build(), HttpResponse.BodyHandlers.ofString());
      case "urlconnection" -> {
        var connection = (HttpURLConnection) url.toURL().openConnection();
        connection.setConnectTimeout(timeout);
        connection.setReadTimeout(timeout);
        connection.setDoOutput(true);
        connection.getOutputStream().write('1');
        connection.getInputStream().readAllBytes();
      }
      case "okhttp" -> new okhttp3.OkHttpClient.Builder().connectTimeout(limit).readTimeout(limit).retryOnConnectionFailure(false).build()
          .newCall(new okhttp3.Request.Builder().url(url.toURL()).post(okhttp3.RequestBody.create(null, "{}")).build()).execute().body().string();
      case "pgjdbc" -> execute("postgresql", url, "sslmode=disable&socketTimeout=" + (timeout / 1000 + 1), argument);
      case "mysqljdbc" -> execute("mysql", url, "allowPublicKeyRetrieval=true&socketTimeout=" + timeout, argument);
      case "jackson" -> JSON.readValue(argument, Order.class);
      default -> handle(argument);
    }
  }

  static void execute(String scheme, URI url, String options, String statements) throws SQLException {
    var address = "jdbc:%s://127.0.0.1:%d/shop?%s".formatted(scheme, url.getPort(), options);
    try (var connection = DriverManager.getConnection(address, "app", "secret")) {
      for (var statement : statements.split("; ")) connection.createStatement().execute(statement);
    }
  }

  static Object handle(String name) throws Exception {
    return switch (name) {
      case "number" -> Integer.parseInt("12,50");
      case "cast" -> (Integer) (Object) name;
      case "index" -> new ArrayList<>().get(3);
      case "enum" -> java.time.DayOfWeek.valueOf("HOLIDAY");
      case "rounding" -> java.math.BigDecimal.ONE.divide(new java.math.BigDecimal(3));
      case "class" -> Class.forName("com.shop.LegacyGateway");
      default -> null;
    };
  }

  static Map<String, Object> describe(Throwable error) {
    var fields = new LinkedHashMap<String, Object>();
    fields.put("type", error.getClass().getName());
    fields.put("message", Objects.toString(error.getMessage(), ""));
    if (error instanceof SQLException sql && sql.getSQLState() != null) fields.put("code", sql.getSQLState());
    if (error.getCause() != null) fields.put("cause", describe(error.getCause()));
    return fields;
  }

  public static void main(String[] arguments) throws IOException {
    for (var input = new Scanner(System.in); input.hasNextLine(); ) {
      var job = input.nextLine().split("\t", -1);
      Object caught = Map.of();
      try {
        call(job[0], URI.create(job[1] + "/v2/shipments"), Integer.parseInt(job[2]), job[3]);
      } catch (Exception error) {
        var trace = new StringWriter();
        error.printStackTrace(new PrintWriter(trace));
        caught = Map.of("error", describe(error), "text", error.toString(), "trace", trace.toString());
      }
      System.out.println(JSON.writeValueAsString(caught));
    }
    System.exit(0);
  }
}
