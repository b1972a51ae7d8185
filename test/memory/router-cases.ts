// Tools, tasks and labels are model-written. The tasks were written to avoid the descriptions' wording.

export const TOOLS = `
get_weather_forecast: Forecast of temperature, rain and wind for a city
get_air_quality: Current air pollution index for a location
get_tide_times: High and low water at a port
get_sunrise_sunset: Times of sunrise and sunset for a place and date
geocode_address: Latitude and longitude of a street address
get_directions: Driving, walking or cycling route between two places
find_nearby_places: Restaurants, shops and other businesses near a location
search_flights: Available flights between two airports on a date
book_hotel: Reserve a hotel room for given nights
get_train_schedule: Departures and arrivals at a railway station
sendEmail: Send an email to one or more recipients
searchInbox: Find email messages by sender, subject or text
archiveEmail: Move an email out of the inbox
sendSms: Send a text message to a phone number
postSlackMessage: Post a message in a Slack channel
listSlackChannels: List the channels of the Slack workspace
createCalendarEvent: Add a meeting or appointment to the calendar
listCalendarEvents: Events on the calendar in a date range
findFreeSlot: Find a time when all attendees are available
setReminder: Notify the user at a later time
create_contact: Add a person to the address book
lookup_contact: Phone number and email address of a person
create_task: Add an item to the to-do list
complete_task: Mark a to-do item as done
start_timer: Start a countdown
get_current_datetime: The current date and time in a timezone
evaluate_expression: Calculate the value of an arithmetic expression
unit_convert: Convert a value between units of length, mass, volume, speed or temperature
statistics_summary: Mean, median and standard deviation of a list of numbers
solve_equation: Real solutions of an equation in one variable
convert_currency: Convert money between currencies at today's exchange rate
get_stock_quote: Latest share price for a ticker symbol
get_account_balance: Balance of a bank account
transfer_funds: Move money between bank accounts
list_transactions: Recent payments and deposits on an account
create_invoice: Issue an invoice to a customer
refund_payment: Return a charge to the customer's card
cancel_subscription: End a customer's recurring plan
calculate_tax: Sales tax or VAT due on an amount
submit_expense: File an expense report with a receipt
get_order: Details and status of a customer order
track_shipment: Location and delivery estimate of a parcel
create_shipping_label: Buy postage and print a label
check_inventory: Units of a product in stock at each warehouse
update_product_price: Change the price of a catalogue item
create_discount_code: Make a coupon for the online store
open_support_ticket: File a customer support request
close_support_ticket: Resolve a customer support request
search_knowledge_base: Find help centre articles
create_lead: Add a sales prospect to the CRM
read_file: Read the contents of a text file
write_file: Create or overwrite a file
delete_file: Remove a file from disk
list_directory: List the entries of a folder
search_in_files: Find lines that match a pattern in files
compress_files: Pack files into a zip archive
run_command: Run a shell command
upload_to_bucket: Store an object in cloud storage
share_document: Give someone access to a document
append_spreadsheet_row: Add a row to a spreadsheet
git_commit: Record staged changes in the repository
git_blame: Show who last modified each line of a file
git_diff: Show changes between two revisions
create_pull_request: Propose merging a branch
create_issue: Report a bug or feature request in the tracker
run_tests: Run the project's test suite
lint_code: Check source code for style problems
deploy_service: Release a version of a service to an environment
rollback_deployment: Restore the previous version of a service
restart_pod: Restart a Kubernetes pod
query_logs: Search application logs in a time range
get_metrics: CPU, memory and latency of a service over time
page_on_call: Alert the engineer who is on call
dns_lookup: Resolve the DNS records of a domain
check_certificate: Validity and expiry of a site's TLS certificate
run_sql: Execute a SQL query on the database
describe_table: Columns and types of a database table
backup_database: Take a snapshot of a database
reset_password: Send a user a link to choose a new password
grant_role: Give a user a permission role
web_search: Search the web
fetch_page: Download a web page as text
get_news_headlines: Top news stories on a topic
wikipedia_summary: Introduction of an encyclopedia article
define_word: Dictionary definition of a word
translate_text: Translate text into another language
summarise_text: Shorten a long text to its main points
check_spelling: Find spelling and grammar errors
transcribe_audio: Turn recorded speech into text
text_to_speech: Read text aloud as an audio file
generate_image: Create a picture from a description
resize_image: Scale an image to a width and height
extract_pdf_text: Get the text out of a PDF
plot_chart: Draw a line, bar or pie chart from data
generate_qr_code: Encode a link as a QR code
play_music: Play a song, album or playlist
set_thermostat: Set the target temperature of the home heating
switch_lights: Turn the lights in a room on or off
find_recipe: Recipes that use given ingredients
request_leave: Ask for vacation days from HR`
  .trim()
  .split('\n')
  .map((line) => line.split(': '))
  .map(([name, description]) => ({ name, description, input: { type: 'object' } }));

export const TASKS = [
  ['Will it be raining in Bergen tomorrow?', 'get_weather_forecast'],
  ['How polluted is Delhi right now?', 'get_air_quality'],
  ['What is the quickest way to drive from Leeds to York?', 'get_directions'],
  ['I have to fly to Lisbon on Friday, what are my options?', 'search_flights'],
  ['Get me somewhere to stay in Rome for two nights', 'book_hotel'],
  ['When does the next train leave Utrecht?', 'get_train_schedule'],
  ['Text the plumber that I am running late', 'sendSms'],
  ['Did the landlord email me about the boiler?', 'searchInbox'],
  ['Schedule a dentist appointment for Monday at nine', 'createCalendarEvent'],
  ['Remind me to water the plants this evening', 'setReminder'],
  ['How many pounds is 12 kilograms?', 'unit_convert'],
  ['What is 17 times 243?', 'evaluate_expression'],
  ['Give me the average of 4, 8 and 15', 'statistics_summary'],
  ['How many yen do I get for 200 euros?', 'convert_currency'],
  ['What is the stock of ACME trading at?', 'get_stock_quote'],
  ['The buyer was charged twice and wants the money back', 'refund_payment'],
  ['Where is my package? It should have been delivered yesterday', 'track_shipment'],
  ['Do we have any blue kettles left in the Hamburg warehouse?', 'check_inventory'],
  ['Zip up the reports so that I can mail them', 'compress_files'],
  ['Who wrote line 40 of parser.ts?', 'git_blame'],
  ['The new release is broken, roll it back', 'rollback_deployment'],
  ['Is the SSL cert of example.com about to expire?', 'check_certificate'],
  ['Which fields does the customers table have?', 'describe_table'],
  ['A colleague forgot her password and is locked out', 'reset_password'],
  ['How do you say good morning in Polish?', 'translate_text'],
  ['Write out what is said in this voicemail recording', 'transcribe_audio'],
  ['Graph our monthly sales as bars', 'plot_chart'],
  ['It is freezing in here, heat the house to 21 degrees', 'set_thermostat'],
  ['What can I cook with leeks and eggs?', 'find_recipe'],
  ['I want to take the first week of June off as vacation', 'request_leave'],
];

/** Written after the router was finished, and never used to tune it. */
export const LATER_TASKS = [
  ['Is the water high at Whitby at 6 pm?', 'get_tide_times'],
  ['When does it get dark in Oslo on 3 March?', 'get_sunrise_sunset'],
  ['Any good sushi restaurant close to the office?', 'find_nearby_places'],
  ['Tell the team in #general that lunch is here', 'postSlackMessage'],
  ['When are the three of us all free next week?', 'findFreeSlot'],
  ['Tick off the grocery task', 'complete_task'],
  ['A baker sells 14 loaves a day at 3 dollars. What does he earn in a week?', 'evaluate_expression'],
  ['Find x if 2x + 3 = 11', 'solve_equation'],
  ['Wire 500 dollars from savings to checking', 'transfer_funds'],
  ['Bill the client for 12 hours of consulting', 'create_invoice'],
  ['I need to be reimbursed for this taxi receipt', 'submit_expense'],
  ['Give shoppers 10% off with a voucher code', 'create_discount_code'],
  ['Show me what is inside the downloads folder', 'list_directory'],
  ['Open a PR for my branch', 'create_pull_request'],
  ['Why was the API so slow at 14:00? Look at its CPU', 'get_metrics'],
  ['Make the new hire an admin', 'grant_role'],
  ['What does "perdure" mean?', 'define_word'],
  ['Proofread my cover letter for grammatical slips', 'check_spelling'],
  ['Shrink this photo to 800 pixels wide', 'resize_image'],
  ['Put on some jazz', 'play_music'],
];
