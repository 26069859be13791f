RUN = {"source": "<b>data</b>.csv", "command": "hornbeam why 'a <script>alert(1)</script>.csv'"}
